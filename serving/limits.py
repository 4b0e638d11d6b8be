"""What a request may hold. The exported graph checks these."""

MAX_CANDIDATES = 20_000  # in a row of a request
MAX_HISTORY = 1_000_000  # over all rows, padding included
MERGED_ROWS = 16  # the max_batch_size of batching.config
EARLIEST_MILLISECONDS = 10**11  # 1973; as seconds it would be the year 5138
MAX_TIME = 2**43  # the year 2248; times lie in [0, MAX_TIME)
