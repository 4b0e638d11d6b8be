# MovieLens, in the CSV layout of ml-20m and later.
name: movielens
data:
  impressions: <ratings.csv*>
  items: <movies.csv*>
  columns: {user: userId, item: movieId, time: timestamp, label: rating}
  positive: {at_least: 4}
  event_kinds: true  # low ratings are events too
  max_events: 2000
features:
  genres: {of: item, separator: "|"}
model: {kind: din}
