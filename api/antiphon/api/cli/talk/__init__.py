"""`antiphon talk`: a terminal client with live captions."""
