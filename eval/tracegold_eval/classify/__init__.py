"""Labels a log's rows with a suite's classifier."""
