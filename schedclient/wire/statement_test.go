package wire_test

import (
	"testing"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestClassify(t *testing.T) {
	for text, want := range map[string]wire.Statement{
		"No tasks sent":                                                                           {Topic: wire.TopicNoneSent},
		"Missing CPU type in request":                                                             {Topic: wire.TopicRemark},
		"Resent lost task docker_7":                                                               {Topic: wire.TopicResent},
		"Didn't resend lost task wsl_1 (expired)":                                                 {Topic: wire.TopicExpired},
		"has finished a daily quota of 3 tasks":                                                   {Topic: wire.TopicQuota, Number: 3},
		"Daily job limit (12) has been reached":                                                   {Topic: wire.TopicQuota, Number: 12},
		"(reached per-CPU limit of 4 tasks)":                                                      {Topic: wire.TopicLimit, Number: 4},
		"Last request too recent. Please wait 7 seconds.":                                         {Topic: wire.TopicTooSoon, Number: 7},
		"AMD/ATI GPU: Upgrade the driver to process tasks":                                        {Topic: wire.TopicDriver, Resource: wire.AMD},
		"NVIDIA GPU: Upgrade the driver to use all of them":                                       {Topic: wire.TopicDriverAdvice, Resource: wire.NVIDIA},
		"An NVIDIA GPU or AMD/ATI GPU is required to run tasks":                                   {Topic: wire.TopicGPURequired},
		"Tasks for CPU are available, but set to not accept them":                                 {Topic: wire.TopicSwitchedOff, Resource: wire.CPU},
		"Sieve needs 19 MB  RAM but only 9 MB":                                                    {Topic: wire.TopicMemory},
		"Clé de compte invalide ou manquante. Veuillez retirer puis ajouter ce projet à nouveau.": {Topic: wire.TopicAccount},
		"Dieses Projekt unterstützt keine Computer vom Typ arm":                                   {Topic: wire.TopicPlatform},
		"Happy new year": {},
	} {
		if got := wire.Classify(text); got != want {
			t.Errorf("Classify(%q) = %+v, want %+v", text, got, want)
		}
	}
}
