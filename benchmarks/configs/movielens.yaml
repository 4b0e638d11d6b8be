# Copy this into a folder that holds MovieLens 1M (Harper and Konstan, 2015) as CSV files,
# with `liked` 1 for a rating of 4 or 5.
name: movielens
data:
  impressions: ratings.csv
  items: movies.csv
  users: users.csv
  columns: {user: user_id, item: movie, time: timestamp, label: liked}
  event_kinds: true
  max_events: 2000
features:
  genres: {of: item, separator: "|"}
  age: {of: user}
  gender: {of: user}
  occupation: {of: user}
