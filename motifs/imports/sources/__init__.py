"""List and fetch files from directories, ZIP archives and URLs."""
