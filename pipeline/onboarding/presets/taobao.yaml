# Taobao UserBehavior.
name: taobao
data:
  impressions:
    path: <UserBehavior.csv*>
    header: [user, item, category, behavior, time]
  columns: {user: user, item: item, time: time}
  negatives: 1  # every view, cart, favourite and purchase is a positive
  time_format: seconds
  time_zone: Asia/Shanghai
features:
  category: {of: item}
model: {kind: dsin}
