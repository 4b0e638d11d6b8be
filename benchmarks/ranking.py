"""Times a ranking in a process of its own, with the model loaded as `dinflow serve` loads it."""

import sys
from pathlib import Path

from benchmarks.logs import reference_request
from benchmarks.peers.timing import CANDIDATES, median_milliseconds
from serving.live_model import LiveModel
from serving.memory import own_the_process

if __name__ == "__main__":
    own_the_process()
    request = reference_request(CANDIDATES)
    with LiveModel("reference", Path(sys.argv[1])).borrow() as servable:
        print(median_milliseconds(lambda: servable.model.run("serving_default", request)))
