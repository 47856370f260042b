"""Training, augmentation and scoring inside `ray job submit`. They call the same functions as a local run."""

import os


def inside_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
