"""Projects and their memories: storing, searching and sharing them. The other apps build on this one."""
