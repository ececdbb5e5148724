from staging import totals

assert totals == [2.0, 4.0]
