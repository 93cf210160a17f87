"""Reading Git repositories. Start at `repos.Repository`, through which commands in a repository are run.

`remotes` tells whether two addresses name one repository, `reflogs` what became of a branch, and `missing_files` why a
file is not in a checkout. `config` reads settings, and `objects` committed files.
"""
