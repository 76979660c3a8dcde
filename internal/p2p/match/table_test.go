package match

import (
	"math/rand/v2"
	"testing"
)

func TestATableActsAsAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table Table[int]
	want := map[Key]int{}
	for step := 1; step < 50_000; step++ {
		key := Key{random.IntN(2), []int64{0, -20, AnyTag, CollectiveTag(7, 0)}[random.IntN(4)] + random.Int64N(40)}
		if filling := step/2000%2 == 0; filling && random.IntN(3) > 0 {
			table.Set(key, step)
			want[key] = step
		} else if random.IntN(2) > 0 {
			table.Delete(key)
			delete(want, key)
		}
		if table.Get(key) != want[key] || table.Len() != len(want) {
			t.Fatalf("after step %d, %v has %d of %d keys, want %d of %d", step, key, table.Get(key), table.Len(), want[key], len(want))
		}
	}
}

func TestConsecutiveTagsSharePages(t *testing.T) {
	var table Table[int]
	for tag := range int64(100 * pageSize) {
		table.Set(Key{Tag: tag}, 1)
	}
	if len(table.pages) != 100 {
		t.Errorf("there are %d pages", len(table.pages))
	}
}
