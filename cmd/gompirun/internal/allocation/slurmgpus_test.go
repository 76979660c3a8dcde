package allocation

import (
	"maps"
	"testing"
)

func TestParseGPUs(t *testing.T) {
	const details = `JobId=71 ArrayJobId=7 ArrayTaskId=1 JobName=train
     Nodes=n1 CPU_IDs=8-15 Mem=0 GRES=gpu:4(IDX:4-7)

JobId=7 ArrayJobId=7 ArrayTaskId=2 JobName=train
   NumNodes=5 NumCPUs=40
   JOB_GRES=gpu:12
     Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:4(IDX:0-3)
     Nodes=n3 CPU_IDs=0,2 Mem=4096 GRES=nic:1(IDX:0),gpu:a100:2(IDX:0,3),gpu:1g.10gb:1(IDX:5)
     Nodes=n4 CPU_IDs=0-7 Mem=0 GRES=gpu(IDX:2)
     Nodes=n5 CPU_IDs=0-7 Mem=0 GRES=
`
	want := map[string]int{"n1": 4, "n2": 4, "n3": 3, "n4": 1}
	if got, err := parseGPUs(details, "7"); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if got, err := parseGPUs(details, "8"); err == nil {
		t.Errorf("got %v for another job", got)
	}
}
