"""What both ends know of a parcel."""

FORMAT = 1
SLOTS = 128
# A job's other files are named by their numbers.
JOURNAL = "journal"
