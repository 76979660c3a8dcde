package job

import "testing"

func TestTheNamedTransportIsPreferred(t *testing.T) {
	for setting, want := range map[string][2]string{"auto": {"shm", "tcp"}, "shm": {"shm", "tcp"}, "tcp": {"tcp", "shm"}} {
		all := Config{Transport: setting}.providers()
		if got := [2]string{all[0].Traits().Name, all[1].Traits().Name}; got != want {
			t.Errorf("with the setting %s, the order is %v", setting, got)
		}
	}
}
