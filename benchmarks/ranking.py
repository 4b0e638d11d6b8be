"""Times a ranking in a process of its own, with the model loaded as `dinflow serve` loads it."""

import pickle
import sys
from pathlib import Path

from benchmarks.peers.timing import median_milliseconds
from serving.live_model import LiveModel
from serving.memory import own_the_process

if __name__ == "__main__":
    own_the_process()
    request = pickle.load(sys.stdin.buffer)
    with LiveModel("timed", Path(sys.argv[1])).borrow() as servable:
        print(median_milliseconds(lambda: servable.model.run("serving_default", request)))
