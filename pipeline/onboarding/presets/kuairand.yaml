# KuaiRand's standard logs.
name: kuairand
data:
  impressions: <log_standard_*.csv*>
  items: <video_features_basic_*.csv*>
  users: <user_features_*.csv*>
  columns: {user: user_id, item: video_id, time: time_ms, label: is_click}
  event_kinds: true  # skips are events too
  time_zone: Asia/Shanghai
features:  # the log's other columns are reactions, which give the label away
  tag: {of: item, separator: ","}
  author_id: {of: item}
  video_duration: {of: item, type: number}
  user_active_degree: {of: user}
  tab: {of: context}
model: {kind: dsin}
