"""What every engine needs in order to hand work over, and to speak what comes back.

Nothing here knows an engine, a thread or a clock. Work that runs a model is a generator that yields
between runs, for the engine to step wherever it runs its own.
"""
