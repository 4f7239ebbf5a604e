"""`antiphon-native`: one speech-to-speech model of the Moshi family, batched on a GPU.

`model` and `bench` also run on a bare GPU host, so they keep to Python 3.12, torch and NumPy.
"""
