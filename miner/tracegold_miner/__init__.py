"""The types for writing a source, a signal or a detector of your own. Name it in the config as `module:object`.

- A `Source` reads a `Window` of a log, and yields `Interaction`s or plain rows.
- A `Signal` judges an `Interaction`, and returns its `Finding`s. A subclass of `BaseSignal` can also have
  `SignalSettings`, learn from a sample, and judge a whole `Conversation`.
- A `Detector` finds `Span`s of personal data in a text.

Every other name in this package is private.
"""

import lazy_loader

# The names are listed in __init__.pyi, and each is imported on first use, so that a command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
