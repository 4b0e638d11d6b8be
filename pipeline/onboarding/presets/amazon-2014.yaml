# Amazon reviews, 2014 edition: the data of DIN's paper.
name: amazon
data:
  impressions: <reviews*.json*>
  items: <meta*.json*>
  columns: {user: reviewerID, item: asin, time: unixReviewTime}
  negatives: 1  # every review is a positive, whatever its stars
features:
  categories: {of: item, separator: "|"}
  brand: {of: item}
model: {kind: din}  # reviews are timed to the day, which leaves no real sessions
