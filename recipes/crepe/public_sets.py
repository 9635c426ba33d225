"""The sets that --data can name."""

from trainbook.common.recipe import PublicSet

AMAZON_CATEGORIES = [
    "Home_and_Kitchen",
    "Books",
    "CDs_and_Vinyl",
    "Movies_and_TV",
    "Cell_Phones_and_Accessories",
    "Sports_and_Outdoors",
    "Clothing_Shoes_and_Jewelry",
]

PUBLIC_SETS = {
    "ag_news": PublicSet(
        "AG News, from Antonio Gulli's corpus, as prepared by Zhang, Zhao and LeCun (2015)",
        "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv/",
        {"train.csv": "md5:b1a00f826fdfbd249f79597b59e1dc12", "test.csv": "md5:d52ea96a97a2d943681189a97654912d"},
    ),
    "amazon_reviews": PublicSet(
        "Amazon reviews (McAuley and colleagues, 2014): the first 250,000 in each of seven categories",
        "http://snap.stanford.edu/data/amazon/productGraph/categoryFiles/",
        {f"reviews_{category}_5.json.gz": None for category in AMAZON_CATEGORIES},
        first_lines=250_000,
    ),
}
