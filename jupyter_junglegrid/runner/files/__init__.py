"""The files and packed values that come to a machine, stay in its workspaces, and go home."""
