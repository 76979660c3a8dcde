package launcher

// Task names the variables that a launcher gives each process that it starts.
type Task struct {
	Marker string // it is set only in such a process
	Size   string // it holds the number of those processes; empty if the launcher has no such variable
}

// TaskVariables returns the variables of all launchers that Detect recognises, other than gompirun.
func TaskVariables() []Task {
	tasks := []Task{
		{"SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS"},
		{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
		{"TORCHELASTIC_RUN_ID", "WORLD_SIZE"},
	}
	for _, l := range otherLaunchers {
		if !l.commonNames {
			tasks = append(tasks, Task{l.rank, l.size})
		}
	}
	return tasks
}
