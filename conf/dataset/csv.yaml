# Your own table: CSV, TSV, Parquet or Excel.
defaults: [_splits, _self_]
_target_: regbench.data.tables.source.Csv
path: ???  # the file
target: ???  # the column to predict: its name, or first or last
dev_path: null  # a separate file for dev
test_path: null  # a separate file for test
group: null  # a column whose values must not straddle splits; it is not an input
drop: []  # columns to leave out
categorical: []  # columns to take as categories, whatever they hold
numeric: []  # columns to take as numbers, though they look like identifiers
max_categories: 100  # the commonest so many of a column get an input each
missing_target: refuse  # or drop: what to do with rows that have no target
case_sensitive: false  # whether Aa and AA are different categories and classes
header: auto  # true or false
delimiter: auto  # comma, semicolon, tab, pipe or space
encoding: auto  # finds UTF-8, UTF-16 and Windows-1252; name any other, such as cp1251
decimal: auto  # point or comma, for a file whose numbers do not show which
dates: auto  # day_first or month_first, for dates that do not show which
sheet: null  # of a workbook; null is the first that has the target
