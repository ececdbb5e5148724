from diagonal import picked, table

assert picked.tolist() == table.diagonal().tolist()
