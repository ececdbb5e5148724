"""The probe on torch."""
