from django.urls import path

from pilot_site.console import corrections, memory_pages, sharing_pages

urlpatterns = [
    path("sharing/", sharing_pages.sharing, name="sharing"),
    path("memories/<int:id>/", memory_pages.memory, name="memory"),
    path("memories/<int:id>/correct/", corrections.correct, name="correct"),
    path("memories/<int:id>/forget/", memory_pages.forget, name="forget"),
    path("memories/<int:id>/undo/", memory_pages.undo, name="undo"),
    path("memories/<int:id>/settle/", memory_pages.settle, name="settle"),
    path("memories/<int:id>/sharing/", sharing_pages.choose, name="memory_sharing"),
]
