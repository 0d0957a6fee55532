"""The two test submissions, and the checks that chose their recipes."""
