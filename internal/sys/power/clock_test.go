package power

import (
	"testing"
	"time"
)

func TestTimeAwakeIsNoSleep(t *testing.T) {
	const pause, coarse = 300 * time.Millisecond, 100 * time.Millisecond
	began, awake, asleep := time.Now(), Awake(), Asleep()
	time.Sleep(pause)
	passed, slept := Awake().Sub(awake), Asleep()-asleep
	// The readings themselves may be held up, by as much as the whole has been.
	if late := time.Since(began) - pause + coarse; passed < pause-coarse || passed > pause+late || slept.Abs() > late {
		t.Errorf("in %v it was awake for %v, and asleep for %v", time.Since(began), passed, slept)
	}
}
