"""A project's folders of concepts, and keeping the database in step with them."""
