#!/bin/bash
# Training on every GPU of several machines. Arguments go to `labelengine train`:
#
#   sbatch --nodes=2 train.sbatch corpus --model cage-s --out runs/cage-s
#
# The corpus and the run must be on a shared file system, and batch_size must divide among the GPUs.
# Three minutes before the time limit the run saves and stops. Submit the same job to resume.
#SBATCH --job-name=labelengine-train
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=48
#SBATCH --mem=192G
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
set -euo pipefail

source "${VENV:-.venv}/bin/activate"
# From Slurm 22.05 to 23.11, srun does not inherit --cpus-per-task. Without --shutdown-timeout,
# torchrun kills the processes 30 seconds after the signal, possibly before they have saved.
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" \
    torchrun --shutdown-timeout 170 --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node gpu \
    --rdzv-backend c10d --rdzv-id "$SLURM_JOB_ID" \
    --rdzv-endpoint "$SLURMD_NODENAME:$((20000 + SLURM_JOB_ID % 10000))" \
    --no-python labelengine train "$@"
