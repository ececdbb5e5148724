export ITEX_AUTO_MIXED_PRECISION=1
python fit.py
