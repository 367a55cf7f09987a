"""The kinds of suite. Each has a way to run a case (`Harness`) and arithmetic on the results (`Arithmetic`)."""
