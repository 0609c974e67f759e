"""Tests make IR by the million objects, and would spend much of their time collecting it."""

import gc


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(200_000)
