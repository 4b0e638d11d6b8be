# Alimama's display ads, the data of DSIN's paper.
name: alimama
data:
  impressions: <raw_sample.csv*>
  behaviors:
    path: <behavior_log.csv*>
    columns: {item: null, cate_id: cate}  # an event is a category and a brand, with no ad
  items: <ad_feature.csv*>
  users:
    path: <user_profile.csv*>
    columns: {user: userid}
  columns: {user: user, item: adgroup_id, time: time_stamp, label: clk, kind: btag}
  event_kinds: false  # true tells the model whether an event was a view, a cart, a like or a purchase
  time_zone: Asia/Shanghai
  split: {validation: 1d, test: 1d}
features:  # nonclk is the label, inverted
  cate_id: {of: item}
  brand: {of: item}
  campaign_id: {of: item, in_history: false}
  customer: {of: item, in_history: false}
  price: {of: item, type: number}
  pid: {of: context}
  cms_segid: {of: user}
  cms_group_id: {of: user}
  final_gender_code: {of: user}
  age_level: {of: user}
  pvalue_level: {of: user}
  shopping_level: {of: user}
  occupation: {of: user}
  new_user_class_level: {of: user}
model: {kind: dsin}
