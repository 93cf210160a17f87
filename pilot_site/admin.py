from django.contrib import admin
from django.contrib.auth import admin as auth_admin  # noqa: F401 (registers what is unregistered below)
from django.contrib.auth.models import Group, User

admin.site.site_header = admin.site.site_title = "Pilot admin"
admin.site.index_title = "Read-only tables"
admin.site.unregister([User, Group])  # the sign-in link is the only account there is
