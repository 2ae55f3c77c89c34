#!/usr/bin/env bash
#SBATCH --array=1-4
#SBATCH --cpus-per-task=2 --mem=4G --time=8:00:00
#SBATCH --requeue --open-mode=append --output=night-%a.log
# Run `sbatch night.sbatch` beside the plan. $HOME must be shared by the nodes. The job gets your PATH and your key.
# To retry shard 2, run `sbatch --array=2 night.sbatch`. That is why the last line says 4, and not the array's size.
# Before a new plan, delete ~/shards/night and the shards' branches.
set -euo pipefail
folder=$HOME/shards/night/$SLURM_ARRAY_TASK_ID
if [ ! -d "$folder/clone" ]; then
    rm -rf "$folder/partial"
    git clone --branch night "$(git remote get-url origin)" "$folder/partial"
    mv "$folder/partial" "$folder/clone"
fi
cd "$folder/clone"
exec bash shard.sh "$SLURM_ARRAY_TASK_ID" 4 "$folder/state"
