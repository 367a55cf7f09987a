"""Runs and scores classification suites, and labels a log's rows."""
