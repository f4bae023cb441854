#!/bin/bash
# One part of a build on one machine. Each job resumes where the previous one stopped:
#
#   job=$(sbatch --parsable build-stage.sbatch --until read)
#   job=$(sbatch --parsable -d afterok:$job --gpus=4 build-stage.sbatch --until propose)  # SAM
#   job=$(sbatch --parsable -d afterok:$job --gpus=4 build-stage.sbatch --until label)    # classification
#   sbatch -d afterok:$job --gpus=4 build-stage.sbatch                                    # the rest
#
# After a time limit or a pre-emption, submit the same job again.
#SBATCH --job-name=labelengine-build
#SBATCH --nodes=1
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail

source "${VENV:-.venv}/bin/activate"
exec labelengine build "${TARGET:-uavde}" --out "${CORPUS:-corpus}" "$@"
