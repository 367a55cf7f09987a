"""The reviewer's terminal interface."""
