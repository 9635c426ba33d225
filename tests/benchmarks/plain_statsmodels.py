"""The plain way to fit Auto MPG: read it with pandas, and print statsmodels' summary."""

import sys

import pandas as pd
import statsmodels.formula.api as smf

if __name__ == "__main__":
    cars = pd.read_csv(sys.argv[1], na_values="?").select_dtypes("number")
    print(smf.ols("mpg ~ " + " + ".join(cars.columns.drop("mpg")), cars).fit().summary())
