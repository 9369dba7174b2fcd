"""The daemon that runs jobs on a machine.

This package is shipped alone, as a zipapp, to machines that have nothing installed. So it uses
only the standard library, runs on Python 3.9, and imports its own modules relatively.
"""
