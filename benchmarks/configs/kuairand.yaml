# Copy this into a folder that holds KuaiRand-Pure (Gao et al., CIKM 2022).
name: kuairand
data:
  impressions: log_standard_4_25_to_5_08_pure.csv.gz
  items: video_features_basic_pure.csv
  columns: {user: user_id, item: video_id, time: time_ms, label: is_click}
  event_kinds: true
features:
  tag: {of: item, separator: ","}
  author_id: {of: item}
  tab: {of: context}
