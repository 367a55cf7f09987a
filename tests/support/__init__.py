"""What the tests share: a throwaway project, loopback platforms, and real database servers."""
