# Your own table: delimited text, JSON Lines, ARFF, Parquet or Excel.
defaults: [_splits, _self_]
_target_: regbench.data.tables.source.Csv
path: ???  # the file
target: ???  # the column to predict: its name, or first or last; or several, as [a,b,c]
dev_path: null  # a separate file for dev
test_path: null  # a separate file for test
group: auto  # a column whose values must not straddle splits, or none; auto takes an identifier that repeats
time: auto  # a column by which dev and test are the latest rows, or none; auto takes dates that say when rows happened
text: auto  # a column of text to learn from, in place of all the others, or none; auto takes free text that is the only input
max_tokens: 256  # of a text; the rest of it is left out
drop: []  # columns to leave out
keep: []  # columns to keep as inputs, though they would be left out or refused
categorical: []  # columns to take as categories, whatever they hold
numeric: []  # columns to take as numbers, though they look like identifiers
max_categories: 100  # the commonest so many of a column get an input each
missing_target: auto  # leaves out rows with no target, but asks if NA may be a class; or drop, label or refuse
outliers: clip  # tames cells that lie far outside train's values; or keep
overlap: drop  # leaves out of train what a given dev or test repeats; or keep
case_sensitive: false  # whether Aa and AA are different categories and classes
header: auto  # true or false
delimiter: auto  # comma, semicolon, tab, pipe or space
encoding: auto  # finds UTF-8, UTF-16 and Windows-1252; name any other, such as cp1251
decimal: auto  # point or comma, for a file whose numbers do not show which
dates: auto  # day_first or month_first, for dates that do not show which
sheet: null  # of a workbook; null is the one that holds the table
legacy: false  # true reads and splits as release 0.1.0 did
