"""One script per question, each run as `python -m benchmarks.NAME DATA_DIRECTORY`."""
