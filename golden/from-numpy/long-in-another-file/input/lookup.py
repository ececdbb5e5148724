def as_ids(column):
    return column.long()
