"""Signing in with the link that `pilot-memory open` prints, and the page for an unknown address."""

from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.views.defaults import page_not_found

from pilot_site import middleware


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    """Check the link's key, then show the page that the user had tried to open, or else the home page."""
    next_page = request.session.get(middleware.NEXT_PAGE_KEY)
    if not request.user.is_authenticated:
        key = request.GET.get("key", "")
        if not constant_time_compare(key, middleware.sign_in_key(middleware.TOKEN)):
            return middleware.signed_out_page(request)
        _log_in(request)
    if next_page:
        return redirect(next_page)
    query = {}
    if request.GET.get("project"):
        query["project"] = request.GET["project"]
    return redirect(reverse("home", query=query))


def _log_in(request: HttpRequest) -> None:
    defaults = {"is_staff": True, "is_superuser": True, "password": "!"}
    user, _ = User.objects.get_or_create(username="you", defaults=defaults)
    csrf_secret = request.META.get("CSRF_COOKIE")
    login(request, user)
    if csrf_secret:  # Django has made a new one, which would void the forms that are open in other tabs
        request.META["CSRF_COOKIE"] = csrf_secret
    request.session.pop(middleware.NEXT_PAGE_KEY, None)
    request.session.set_expiry(None)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Show the 404 page, but only to someone signed in. The middleware checks only addresses that have a view."""
    if not request.user.is_authenticated:
        return middleware.signed_out_page(request)
    return page_not_found(request, exception)
