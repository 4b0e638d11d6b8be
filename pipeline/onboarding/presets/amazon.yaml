# Amazon reviews, 2018 edition. The preset amazon-2014 reads the edition of DIN's paper.
name: amazon
data:
  impressions: <reviews*.json*|[A-Z]*.json*>
  items: <meta*.json*>
  columns: {user: reviewerID, item: asin, time: unixReviewTime}
  negatives: 1  # every review is a positive, whatever its stars
features:
  category: {of: item, separator: "|"}
  brand: {of: item}
model: {kind: din}  # reviews are timed to the day, which leaves no real sessions
