package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// checked is a flag that refuses a bad value as it is set. So one check serves
// the command line, the environment and the settings file.
type checked[T any] struct {
	to    *T
	parse func(string) (T, error)
	kind  string
}

func (c checked[T]) Type() string { return c.kind }

func (c checked[T]) String() string { return fmt.Sprint(*c.to) }

func (c checked[T]) Set(text string) error {
	value, err := c.parse(text)
	if err == nil {
		*c.to = value
	}
	return err
}

// oneOf is a flag that takes one of some words. The first is its default.
func oneOf[T ~string](to *T, words ...T) checked[T] {
	*to = words[0]
	return checked[T]{to, func(text string) (T, error) {
		if word := T(strings.ToLower(text)); slices.Contains(words, word) {
			return word, nil
		}
		var others []string
		for _, word := range words[:len(words)-1] {
			others = append(others, string(word))
		}
		return "", fmt.Errorf("use %s or %s", strings.Join(others, ", "), words[len(words)-1])
	}, "word"}
}

// durationIn is a flag that takes a time from least to most.
func durationIn(to *time.Duration, value, least, most time.Duration) checked[time.Duration] {
	*to = value
	return checked[time.Duration]{to, func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		if err != nil {
			return 0, errors.New(`use a number with a unit, such as "500ms", "30s", "5m" or "1h"`)
		} else if d < least || d > most {
			return 0, fmt.Errorf("it must be from %v to %gh", least, most.Hours())
		}
		return d, nil
	}, "duration"}
}

// once is a flag that refuses a second value, which would silently replace the first.
func once(to *string) checked[string] {
	return checked[string]{to, func(text string) (string, error) {
		if *to != "" && *to != text {
			return "", errors.New("it can be given only once")
		}
		return text, nil
	}, "string"}
}
