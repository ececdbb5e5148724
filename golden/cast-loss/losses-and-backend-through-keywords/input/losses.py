import settings


def overlap(gt, pr):
    return settings.backend.sum(gt * pr)
