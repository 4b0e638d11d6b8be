"""Small invented files in the layout of each preset. `LAYOUTS[preset](folder)` writes them.

Each user likes one category, and the items of a category differ in appeal.
"""

import csv
import gzip
import json
from pathlib import Path

import numpy as np

USERS, ITEMS, CATEGORIES, DAYS = 150, 120, 6, 8
START = 1_494_000_000  # midnight in China, 6 May 2017


def _impressions(count=6000):
    """Rows of user, item, Unix seconds and label."""
    random = np.random.default_rng(0)
    users, items = random.integers(USERS, size=count), random.integers(ITEMS, size=count)
    times = START + random.integers(DAYS * 86_400, size=count)
    liked = users % CATEGORIES == items % CATEGORIES
    chance = 0.03 + 0.45 * liked + 0.5 * (items < ITEMS // 4)
    return np.stack([users, items, times, random.random(count) < chance], axis=1).tolist()


def _positives():
    return [row[:3] for row in _impressions(16_000) if row[3]]


def _write(path: Path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows] if header else rows)


def _brand(item):
    return item // 10 or "NULL"


def alimama(folder: Path):
    _write(
        folder / "raw_sample.csv",
        "user,time_stamp,adgroup_id,pid,nonclk,clk",
        [(u, t, i, f"430548_100{t % 2}", 1 - y, y) for u, i, t, y in _impressions()],
    )
    _write(
        folder / "ad_feature.csv",
        "adgroup_id,cate_id,campaign_id,customer,brand,price",
        [(i, i % CATEGORIES, i // 3, i // 5, _brand(i), 9.5 + i) for i in range(ITEMS)],
    )
    _write(
        folder / "user_profile.csv",
        "userid,cms_segid,cms_group_id,final_gender_code,age_level,pvalue_level,shopping_level,"
        "occupation,new_user_class_level ",
        [(u, u % 9, u % 5, 1 + u % 2, u % 7, u % 3 or "", 3, 0, u % 4 or "") for u in range(USERS)],
    )
    events = [(u, t - 86_400, "pv", i % CATEGORIES, _brand(i)) for u, i, t in _positives()]
    _write(folder / "behavior_log.csv", "user,time_stamp,btag,cate,brand", events + events[:50])


def _amazon(folder: Path, reviews: str, describe):
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(folder / reviews, "wt") as file:
        for user, item, time in _positives():
            review = {"reviewerID": f"A{user}", "asin": f"{item:010d}", "overall": 5.0}
            review |= {"reviewText": 'Good,\n"very"', "style": {"Color:": "red"}}
            day = START // 86_400 + (time - START) // 8640
            print(json.dumps(review | {"unixReviewTime": day * 86_400}), file=file)
    with gzip.open(folder / "meta_Electronics.json.gz", "wt") as file:
        for item in range(ITEMS):
            brand = {"brand": f"Maker's {item // 10}"} if item % 7 else {}
            path = ["Electronics", f"Shelf, {item % CATEGORIES}"]
            print(describe({"asin": f"{item:010d}", "price": 9.99, **brand}, path), file=file)


def amazon(folder: Path):
    _amazon(folder, "Electronics_5.json.gz", lambda r, path: json.dumps(r | {"category": path}))


def amazon_2014(folder: Path):
    _amazon(folder, "reviews_Electronics_5.json.gz", lambda r, path: r | {"categories": [path]})


def movielens(folder: Path):
    ratings = [(u, i, 4 + t % 3 / 2 if y else 1 + t % 6 / 2, t) for u, i, t, y in _impressions()]
    _write(folder / "ratings.csv", "userId,movieId,rating,timestamp", ratings)
    movies = [(i, f"Film {i}, The (1995)", f"Genre{i % CATEGORIES}|Drama") for i in range(ITEMS)]
    _write(folder / "movies.csv", "movieId,title,genres", movies)


def kuairand(folder: Path):
    rows = [
        (u, i, t * 1000 + u, y, y * (t % 2), y * 8000 + t % 5000, t % 3)
        for u, i, t, y in _impressions()
    ]
    header = "user_id,video_id,time_ms,is_click,long_view,play_time_ms,tab"
    _write(folder / "data/log_standard_4_08_to_4_21_pure.csv", header, rows[:3000])
    _write(folder / "data/log_standard_4_22_to_5_08_pure.csv", header, rows[3000:])
    _write(
        folder / "data/video_features_basic_pure.csv",
        "video_id,author_id,video_duration,tag",
        [(i, i // 4, 5000.0 + i, f"{i % CATEGORIES},39" if i else "") for i in range(ITEMS)],
    )
    users = [(u, ["full_active", "low_active"][u % 2]) for u in range(USERS)]
    _write(folder / "data/user_features_pure.csv", "user_id,user_active_degree", users)


def taobao(folder: Path):
    rows = [(u, i, i % CATEGORIES, "pv" if t % 9 else "buy", t) for u, i, t in _positives()]
    strays = [(1, 1, 1, "pv", time) for time in (-1553, 324, 2_122_867_355)]
    _write(folder / "UserBehavior.csv", None, rows + strays)


LAYOUTS = {
    "alimama": alimama,
    "amazon": amazon,
    "amazon-2014": amazon_2014,
    "kuairand": kuairand,
    "movielens": movielens,
    "taobao": taobao,
}
